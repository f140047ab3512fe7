"""The Celery worker: its app, the bootstep that holds the loop, the recorder and the tasks."""
