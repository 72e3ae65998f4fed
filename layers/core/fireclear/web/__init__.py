"""The interfaces over HTTP and WebSockets."""
