"""What a plugin builds its fixes from. `advice` combines them, tries them and writes their commands."""
