"""Taking data out of a workspace: old days, and one subscriber."""
