"""The parts that operators' records are made of."""
