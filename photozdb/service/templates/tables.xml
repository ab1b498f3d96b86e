{# The same facts as TAP_SCHEMA's, from its rows: the table `only`, or else all of them. #}
{% set namespaces %}
  xmlns:vosi="http://www.ivoa.net/xml/VOSITables/v1.0"
  xmlns:vs="http://www.ivoa.net/xml/VODataService/v1.1"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
{% endset %}
{% macro contents(table) %}
<name>{{ table.table_name }}</name>
<description>{{ table.description }}</description>
{% for column in columns if detailed and column.table_name == table.table_name %}
<column std="{{ 'true' if column.std else 'false' }}">
  <name>{{ column.column_name }}</name>
  {% for note in ("description", "unit", "ucd") if column[note] %}
  <{{ note }}>{{ column[note] }}</{{ note }}>
  {% endfor %}
  <dataType xsi:type="vs:VOTableType"
    {%- if column.arraysize %} arraysize="{{ column.arraysize }}"{% endif %}
    {%- if column.xtype %} extendedType="{{ column.xtype }}"{% endif %}>{{ column.datatype }}</dataType>
  {% if column.principal %}
  <flag>principal</flag>
  {% endif %}
</column>
{% endfor %}
{% for key in keys if detailed and key.from_table == table.table_name %}
<foreignKey>
  <targetTable>{{ key.target_table }}</targetTable>
  {% for pair in key_columns if pair.key_id == key.key_id %}
  <fkColumn><fromColumn>{{ pair.from_column }}</fromColumn><targetColumn>{{ pair.target_column }}</targetColumn></fkColumn>
  {% endfor %}
</foreignKey>
{% endfor %}
{% endmacro %}
{% if only %}
<vosi:table type="{{ only.table_type }}" {{ namespaces }}>{{ contents(only) }}</vosi:table>
{% else %}
<vosi:tableset {{ namespaces }}>
  {% for schema in schemas %}
  <schema>
    <name>{{ schema.schema_name }}</name>
    <description>{{ schema.description }}</description>
    {% for table in tables if table.schema_name == schema.schema_name %}
    <table type="{{ table.table_type }}">{{ contents(table) }}</table>
    {% endfor %}
  </schema>
  {% endfor %}
</vosi:tableset>
{% endif %}
