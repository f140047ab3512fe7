"""The Celery worker: its app, the loop's thread, the recorder and the tasks."""
