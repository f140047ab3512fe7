"""Plugins that other packages list under the entry point `berth.plugins`. Only a need for one imports this folder."""
