"""The per-user event store: its row format, its manifest and its one reader."""
