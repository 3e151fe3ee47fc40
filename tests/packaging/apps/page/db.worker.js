import 'satcheldb/worker';
