"""What labelling tools save, one tool a module. Each gives masks whose values have names."""
