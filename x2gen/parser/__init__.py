"""Read a model into the layer IR. Only this package reads torch's graphs."""
