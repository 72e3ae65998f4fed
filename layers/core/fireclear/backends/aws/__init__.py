"""DynamoDB, SQS, Secrets Manager and EventBridge."""
