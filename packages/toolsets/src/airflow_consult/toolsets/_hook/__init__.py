"""The methods of Airflow hooks as tools."""
