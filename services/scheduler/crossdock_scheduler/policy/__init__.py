"""Who runs where, and when. All of it is pure: a snapshot and a clock in, decisions out."""
