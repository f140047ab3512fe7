from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scheduler_core', '0008_kubernetes_version'),
    ]

    operations = [
        migrations.CreateModel(
            name='QueueRecord',
            fields=[
                ('name', models.TextField(primary_key=True, serialize=False)),
                ('parent', models.TextField(blank=True)),
                ('weight', models.FloatField(default=1)),
                ('guarantee', models.JSONField(default=dict)),
                ('limit', models.JSONField(default=dict)),
                ('use', models.JSONField(default=dict)),
                ('share', models.FloatField(default=0)),
                ('waiting', models.IntegerField(default=0)),
            ],
            options={
                'default_permissions': [],
            },
        ),
        migrations.AddField(
            model_name='nodetransition',
            name='same_state',
            field=models.BooleanField(db_default=False),
        ),
        migrations.AddField(
            model_name='podrecord',
            name='gang',
            field=models.TextField(blank=True, db_default=''),
        ),
        migrations.AddField(
            model_name='podrecord',
            name='queue',
            field=models.TextField(blank=True, db_default=''),
        ),
        migrations.CreateModel(
            name='QueueBucket',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('queue', models.TextField()),
                ('start', models.DateTimeField()),
                ('bound', models.IntegerField(default=0)),
                ('waited_seconds', models.FloatField(default=0)),
                ('victims', models.IntegerField(default=0)),
            ],
            options={
                'default_permissions': [],
                'constraints': [models.UniqueConstraint(fields=('start', 'queue'), name='one_bucket_a_queue_and_minute')],
            },
        ),
        migrations.CreateModel(
            name='WatchedPod',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('uid', models.TextField()),
                ('node', models.TextField(blank=True)),
                ('until', models.DateTimeField()),
                ('changed_at', models.DateTimeField(null=True)),
                ('packed_recheck', models.BinaryField(default=b'')),
            ],
            options={
                'default_permissions': [],
                'constraints': [models.UniqueConstraint(fields=('uid', 'node'), name='one_watch_a_pod_and_node')],
            },
        ),
        migrations.CreateModel(
            name='WorkloadEvent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.TextField()),
                ('namespace', models.TextField()),
                ('at', models.DateTimeField()),
                ('kind', models.TextField()),
                ('text', models.TextField()),
            ],
            options={
                'ordering': ['-id'],
                'default_permissions': [],
                'indexes': [models.Index(fields=['key', 'id'], name='event_by_workload')],
            },
        ),
    ]
