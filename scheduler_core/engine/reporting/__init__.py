"""What the engine tells the recorder: decisions with their evidence, and the state of pods and nodes."""
