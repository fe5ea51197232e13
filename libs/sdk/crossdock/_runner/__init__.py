"""The program that executes one attempt on a node."""
