"""Pure functions from records to lines of text. Nothing here reads the user's text as markup."""
