// What `help` prints and completion explains. Each line is a name with its arguments, two spaces, and what it does.

const TOPICS = {
  shell: `
use <database>  Switches db to another database
show dbs  Lists the databases
show collections  Lists this database's collections
show profile  Lists the latest commands that the profiler recorded
it  Shows more of the last cursor
cls  Clears the screen
exit  Leaves the terminal's shell
db.help()  Lists a database's methods
db.<collection>.help()  Lists a collection's methods
db.<collection>.find().help()  Lists a cursor's methods
print(...values)  Prints values on one line
printjson(value)  Prints a value in full
tojson(value)  Gives a value as the classic shell's text
sleep(milliseconds)  Waits
load(path)  Runs a script, in the terminal
ObjectId(hex)  Makes an id
ISODate(text)  Makes a date, in UTC unless the text has a zone
NumberLong(text)  Makes a 64-bit integer
NumberInt(number)  Makes a 32-bit integer
NumberDecimal(text)  Makes an exact decimal
Double(number)  Makes a floating-point number
UUID(text)  Makes a UUID
BinData(subtype, base64)  Makes binary data
Timestamp(seconds, ordinal)  Makes a timestamp`,
  database: `
getCollection(name)  The collection of any name
getCollectionNames()  The names of the collections
getCollectionInfos(filter)  The collections with their options
createCollection(name, options)  Creates a collection, such as a capped or validated one
dropDatabase()  Drops every collection
getName()  This database's name
getSiblingDB(name)  Another database, without switching to it
getBucket(name)  A GridFS bucket, with upload, download, find and delete
getMongo()  The connection, with startSession() for transactions
aggregate(pipeline)  Runs a pipeline that reads no collection
watch(pipeline)  A cursor on the changes to every collection
runCommand(command)  Runs any command
adminCommand(command)  The same as runCommand
stats()  Counts and sizes
setProfilingLevel(level, slowms)  Records nothing (0), slow commands (1) or all (2) in system.profile
getProfilingStatus()  The profiler's level and threshold
version()  The version of MongoDB that satcheldb follows`,
  collection: `
find(filter, projection)  A cursor on the matching documents
findOne(filter, projection)  The first match, or null
countDocuments(filter)  The number of matches
estimatedDocumentCount()  The number of documents
distinct(field, filter)  A field's different values
aggregate(pipeline, options)  Runs a pipeline of stages
search(text, options)  The best matches in the text index
watch(pipeline)  A cursor on the changes from now on
explain(verbosity)  The same methods, telling their plans instead
insertOne(document)  Inserts a document
insertMany(documents)  Inserts documents
updateOne(filter, update, options)  Changes the first match
updateMany(filter, update, options)  Changes every match
replaceOne(filter, document, options)  Replaces the first match
deleteOne(filter)  Deletes the first match
deleteMany(filter)  Deletes every match
findOneAndUpdate(filter, update, options)  Changes a document and returns it
findOneAndReplace(filter, document, options)  Replaces a document and returns it
findOneAndDelete(filter, options)  Deletes a document and returns it
bulkWrite(operations, options)  Makes many writes at once
initializeOrderedBulkOp()  Gathers writes, to run in order
initializeUnorderedBulkOp()  Gathers writes, to run past errors
createIndex(key, options)  Builds an index
createIndexes(keys, options)  Builds indexes
getIndexes()  Lists the indexes
dropIndex(nameOrKey)  Drops an index
dropIndexes()  Drops every index but _id's
hideIndex(nameOrKey)  Keeps queries from using an index
unhideIndex(nameOrKey)  Lets queries use an index again
stats()  Counts and sizes
isCapped()  Whether the collection is capped
validate()  Checks the documents against the indexes
renameCollection(name, dropTarget)  Renames the collection
drop()  Drops the collection
count(filter)  Classic: countDocuments
insert(documentOrArray)  Classic: insertOne or insertMany
save(document)  Classic: inserts, or replaces by _id
update(filter, change, upsert, multi)  Classic: updateOne, updateMany or replaceOne
remove(filter, justOne)  Classic: deleteMany or deleteOne
findAndModify({ query, update, new })  Classic: findOneAndUpdate and its kin
ensureIndex(key, options)  Classic: createIndex
group({ key, reduce, initial })  Classic: groups with a function
mapReduce(map, reduce, { out })  Classic: maps with emit(key, value), then reduces`,
  cursor: `
sort(order)  Orders the documents, as in { total: -1 }
limit(count)  Gives at most this many
skip(count)  Leaves out the first ones
projection(fields)  Keeps or drops fields
hint(index)  Chooses the index
collation(rules)  Compares text by a language's rules
maxTimeMS(milliseconds)  Gives up after this long
batchSize(count)  Fetches this many at a time
tailable({ awaitData })  Stays open at the end of a capped collection
explain(verbosity)  The plan; 'executionStats' adds its counts
count()  The number of matches, whatever skip and limit say
size()  The number of matches, after skip and limit
itcount()  Reads every document, and counts them
toArray()  The remaining documents
forEach(function)  Calls a function with each document
map(function)  Changes each document as it is read
hasNext()  Whether there is another document; an endless cursor waits for one
next()  The next document
tryNext()  The next document if there is one now, or null
pretty()  Changes nothing: documents are always indented
close()  Ends the cursor`,
};

export type Topic = keyof typeof TOPICS;

export interface Entry {
  usage: string;
  description: string;
}

export const entriesOn = (topic: Topic): Entry[] =>
  TOPICS[topic]
    .trim()
    .split('\n')
    .map((line) => line.split('  '))
    .map(([usage, description]) => ({ usage, description }));

export function helpOn(topic: Topic): string {
  const entries = entriesOn(topic);
  const width = Math.max(...entries.map(({ usage }) => usage.length));
  return entries.map(({ usage, description }) => `  ${usage.padEnd(width)}  ${description}`).join('\n');
}
