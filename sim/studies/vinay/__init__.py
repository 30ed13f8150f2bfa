"""Vinay and Redburg (2022), "Differential privacy in machine learning for traffic forecasting"."""
