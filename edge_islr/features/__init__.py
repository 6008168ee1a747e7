"""Feature extraction from a landmark clip: subset selection, imputation and the networks' inputs."""
