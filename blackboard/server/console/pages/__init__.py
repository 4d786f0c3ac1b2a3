"""One module for each part of the console. Importing it puts its pages in the table of routes."""
