"""Read users' tables: detect the layout, match columns by header, and convert values to base units."""
