"""The experiment table in the model's terms: arms, time courses and each sample's history."""
