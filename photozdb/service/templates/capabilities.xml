{% set registry = "ivo://ivoa.net/std/TAPRegExt" %}
{% set features = {
  "adqlgeo": "POINT CIRCLE CONTAINS INTERSECTS DISTANCE COORD1 COORD2",
  "adql-string": "LOWER UPPER ILIKE",
  "adql-sets": "UNION EXCEPT INTERSECT",
  "adql-common-table": "WITH",
  "adql-type": "CAST",
  "adql-offset": "OFFSET",
} %}
{% macro limit(name, most, unit="") %}
<{{ name }}>
  {% for kind in ("default", "hard") %}
  <{{ kind }}{% if unit %} unit="{{ unit }}"{% endif %}>{{ most }}</{{ kind }}>
  {% endfor %}
</{{ name }}>
{% endmacro %}
{% macro capability(standard, path, type="vs:ParamHTTP") %}
<capability standardID="ivo://ivoa.net/std/{{ standard }}">
  <interface xsi:type="{{ type }}"><accessURL use="full">{{ url }}/{{ path }}</accessURL></interface>
</capability>
{% endmacro %}
<vosi:capabilities
  xmlns:vosi="http://www.ivoa.net/xml/VOSICapabilities/v1.0"
  xmlns:tr="http://www.ivoa.net/xml/TAPRegExt/v1.0"
  xmlns:vr="http://www.ivoa.net/xml/VOResource/v1.0"
  xmlns:vs="http://www.ivoa.net/xml/VODataService/v1.1"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <capability standardID="ivo://ivoa.net/std/TAP" xsi:type="tr:TableAccess">
    <interface xsi:type="vs:ParamHTTP" role="std" version="1.1"><accessURL use="base">{{ url }}</accessURL></interface>
    <language>
      <name>ADQL</name>
      <version ivo-id="ivo://ivoa.net/std/ADQL#v2.0">2.0</version>
      <version ivo-id="ivo://ivoa.net/std/ADQL#v2.1">2.1</version>
      <languageFeatures type="{{ registry }}#features-udf">
        {% for form, description in functions.items() %}
        <feature><form>{{ form }}</form><description>{{ description }}</description></feature>
        {% endfor %}
      </languageFeatures>
      {% for kind, forms in features.items() %}
      <languageFeatures type="{{ registry }}#features-{{ kind }}">
        {% for form in forms.split() %}
        <feature><form>{{ form }}</form></feature>
        {% endfor %}
      </languageFeatures>
      {% endfor %}
    </language>
    {% for format in formats %}
    <outputFormat><mime>{{ format.media_types[0] }}</mime><alias>{{ format.alias }}</alias></outputFormat>
    {% endfor %}
    <uploadMethod ivo-id="{{ registry }}#upload-inline"/>
    {{ limit("retentionPeriod", limits.keep_seconds) }}
    {{ limit("executionDuration", limits.job_seconds) }}
    {{ limit("outputLimit", limits.rows, "row") }}
    {{ limit("uploadLimit", limits.upload_mb * 10**6, "byte") }}
  </capability>
  {{ capability("VOSI#capabilities", "capabilities") }}
  {{ capability("VOSI#availability", "availability") }}
  {{ capability("VOSI#tables-1.1", "tables") }}
  {{ capability("DALI#examples", "examples", "vr:WebBrowser") }}
</vosi:capabilities>
