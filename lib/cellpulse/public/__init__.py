"""What may be handed out: the gate that everything in `public/` passes, and the files that it writes."""
