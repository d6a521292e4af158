"""What the Dags run on, and the servers that they talk to beside the devkit's emulators."""
