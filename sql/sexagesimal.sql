-- '12:30:45.6' or '-00 30 45' as a decimal number. The sign is read from the text, since -00 is 0.
(CASE WHEN starts_with(trim({text}), '-') THEN -1 ELSE 1 END) * list_dot_product(
    list_resize(CAST(regexp_extract_all(nullif(trim({text}), ''), '[0-9.]+') AS DOUBLE[]), 3, 0), [1, 1 / 60, 1 / 3600]
)
