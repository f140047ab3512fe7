from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler_core", "0005_workloads")]

    operations = [
        migrations.AddField(
            model_name="ledgerrecord", name="write_error", field=models.TextField(blank=True, db_default="")
        ),
    ]
