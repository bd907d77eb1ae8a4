"""The three papers, and one comparison of all schemes, as sweeps that check their own claims."""
