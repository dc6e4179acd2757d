"""From raw event files and cell tables to checked events, grouped by user."""
