"""All that knows an Airflow release, its masker or Apache's internals. It imports none of them up front."""
