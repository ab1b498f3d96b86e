"""Files to Arrow and back. A column's unit, description and UCD travel as Arrow field metadata."""
