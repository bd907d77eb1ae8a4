"""Starting the nodes, calling them, and knowing which are alive."""
