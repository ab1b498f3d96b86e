{# `part` is "jobs", "job", or a job's "parameters" or "results". #}
{% set namespaces %}
  xmlns:uws="http://www.ivoa.net/xml/UWS/v1.0"
  xmlns:xlink="http://www.w3.org/1999/xlink"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
{% endset %}
{% macro time(name, value) %}
{% if value %}
<uws:{{ name }}>{{ value.strftime(timestamp) }}</uws:{{ name }}>
{% else %}
<uws:{{ name }} xsi:nil="true"/>
{% endif %}
{% endmacro %}
{% macro parameters() %}
<uws:parameters {{ namespaces }}>
  {% for name, value in job.parameters.values.items() %}
  <uws:parameter id="{{ name.lower() }}">{{ value }}</uws:parameter>
  {% endfor %}
</uws:parameters>
{% endmacro %}
{% macro results() %}
<uws:results {{ namespaces }}>
  {% if job.phase == "COMPLETED" %}
  <uws:result id="result" size="{{ job.bytes }}" mime-type="{{ job.query.media_type }}" xlink:href="{{ url }}/results/result"/>
  {% endif %}
</uws:results>
{% endmacro %}
{% if part == "jobs" %}
{# Clients are anonymous, so no job can be shown to be the asker's own. #}
<uws:jobs version="1.1" {{ namespaces }}/>
{% elif part == "parameters" %}
{{ parameters() }}
{% elif part == "results" %}
{{ results() }}
{% else %}
<uws:job version="1.1" {{ namespaces }}>
  <uws:jobId>{{ job.id }}</uws:jobId>
  {% if job.parameters.values.get("RUNID") %}
  <uws:runId>{{ job.parameters.values["RUNID"] }}</uws:runId>
  {% endif %}
  <uws:ownerId xsi:nil="true"/>
  <uws:phase>{{ job.phase }}</uws:phase>
  <uws:quote xsi:nil="true"/>
  {{ time("creationTime", job.created) }}
  {{ time("startTime", job.started) }}
  {{ time("endTime", job.ended) }}
  <uws:executionDuration>{{ job.seconds }}</uws:executionDuration>
  {{ time("destruction", job.destruction) }}
  {{ parameters() }}
  {{ results() }}
  {% if job.error %}
  <uws:errorSummary type="fatal" hasDetail="true"><uws:message>{{ job.error }}</uws:message></uws:errorSummary>
  {% endif %}
  {% if job.outcome %}
  <uws:jobInfo>
    <rows>{{ job.outcome.rows }}</rows>
    <overflowed>{{ "true" if job.outcome.overflowed else "false" }}</overflowed>
    {% for warning in job.outcome.warnings %}
    <warning>{{ warning }}</warning>
    {% endfor %}
  </uws:jobInfo>
  {% endif %}
</uws:job>
{% endif %}
