//! The protocol between a Glac host and the agent in a guest.
