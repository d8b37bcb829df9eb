"""One row for each request, from the request to the database."""
