"""From predictions to tables, figures and a page that a laboratory can hand over."""
