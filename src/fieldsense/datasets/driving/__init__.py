"""Labels from driving: the ground that the wheels later crossed, named by what the microphone heard."""
