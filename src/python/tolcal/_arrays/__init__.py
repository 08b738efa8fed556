"""Arrays of any framework, and the containers and functions that hold them."""
