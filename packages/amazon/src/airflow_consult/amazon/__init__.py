"""Consult Amazon Bedrock AgentCore agents from Airflow."""
