// The names that completion offers after `$`.

export const OPERATORS = {
  query: `eq ne gt gte lt lte in nin and or nor not exists type regex options expr jsonSchema mod all elemMatch size text
    search bitsAllSet bitsAllClear bitsAnySet bitsAnyClear geoWithin geoIntersects near nearSphere geometry maxDistance
    minDistance natural slice meta`,
  update: `set unset inc mul min max rename currentDate setOnInsert push pull pullAll pop addToSet each position slice sort
    bit`,
  stage: `match group project sort limit skip unwind lookup count set addFields unset facet bucket bucketAuto sortByCount
    replaceRoot replaceWith sample graphLookup unionWith setWindowFields geoNear redact documents indexStats out merge`,
  expression: `sum avg min max first last push addToSet count top topN bottom bottomN firstN lastN minN maxN median
    percentile stdDevPop stdDevSamp mergeObjects add subtract multiply divide mod abs ceil floor round trunc pow sqrt exp
    ln log log10 cond switch ifNull cmp let literal concat substrCP toLower toUpper trim split strLenCP indexOfCP
    replaceOne replaceAll regexMatch regexFind regexFindAll arrayElemAt concatArrays filter map reduce range
    reverseArray sortArray zip isArray indexOfArray objectToArray arrayToObject setUnion setIntersection setDifference
    getField setField year month week dayOfMonth dayOfWeek dayOfYear hour minute second dateToString dateFromString
    dateTrunc dateAdd dateSubtract dateDiff dateToParts dateFromParts convert toString toInt toLong toDouble toDecimal
    toBool toDate toObjectId rand rank denseRank documentNumber shift`,
};
