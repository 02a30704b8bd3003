"""The operator's side: interventions and their record, reports and housekeeping."""
