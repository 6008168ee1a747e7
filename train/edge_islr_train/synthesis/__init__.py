"""Procedural synthesis of signs and gestures, with simulated camera and tracker."""
