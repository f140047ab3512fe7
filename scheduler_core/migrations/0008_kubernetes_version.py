from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("scheduler_core", "0007_namespace_limits")]

    operations = [
        migrations.AddField(
            model_name="worker", name="kubernetes_version", field=models.TextField(blank=True, db_default="")
        ),
    ]
