"""What the commands share: their options, and how they start and fail."""
