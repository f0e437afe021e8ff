"""How work meets the machine: devices, processes, precision, compilation."""
