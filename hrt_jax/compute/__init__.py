"""How work meets the machine: devices, processes, threads, precision, compilation."""
