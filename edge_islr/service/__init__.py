"""Deployment and diagnostics: the systemd unit, offline bundles, model updates and `doctor`."""
