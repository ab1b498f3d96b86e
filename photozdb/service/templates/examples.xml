{# XHTML with the RDFa marks that DALI gives to examples. #}
<html xmlns="http://www.w3.org/1999/xhtml">
  <head><title>photozdb examples</title></head>
  <body vocab="http://www.ivoa.net/rdf/examples#">
    <h1>Example queries</h1>
    {% for title, query in examples.items() %}
    <div id="example{{ loop.index }}" resource="#example{{ loop.index }}" typeof="example">
      <h2 property="name">{{ title }}</h2>
      <pre property="query">{{ query }}</pre>
    </div>
    {% endfor %}
  </body>
</html>
