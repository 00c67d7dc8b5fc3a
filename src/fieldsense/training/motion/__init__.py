"""Moving objects, as a task of the training job."""
