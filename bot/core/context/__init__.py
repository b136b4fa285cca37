"""What the model sees: the transcript, its compaction and memories."""
