"""`berth up`: a small process that supervises one worker and one web process.

The worker goes first: it checks the input, takes the data folder and migrates. It then tells the launcher, which
starts the web process on that folder. Each child lives for as long as the launcher holds its standard input open.
"""
