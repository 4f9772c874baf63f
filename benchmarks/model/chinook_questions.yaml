# Model-written questions on the Chinook database. No prompt may be tuned on those held back.
# An answer is right if it holds every value that `sql` returns, and no rival to them.
tuning:
  - {kind: count, ask: "How many albums are there?", sql: "SELECT COUNT(*) FROM Album"}
  - {kind: count, ask: "In how many different countries do our customers live?", sql: "SELECT COUNT(DISTINCT Country) FROM Customer"}
  - {kind: count, ask: "What is the average invoice total?", sql: "SELECT AVG(Total) FROM Invoice"}
  - {kind: filter, ask: "How many customers are from Canada?", sql: "SELECT COUNT(*) FROM Customer WHERE Country = 'Canada'"}
  - {kind: filter, ask: "What were the total sales in 2023?", sql: "SELECT SUM(Total) FROM Invoice WHERE InvoiceDate LIKE '2023%'"}
  - {kind: filter, ask: "How many tracks are longer than 10 minutes?", sql: "SELECT COUNT(*) FROM Track WHERE Milliseconds > 600000"}
  - {kind: join, ask: "How many tracks are in the Jazz genre?", sql: "SELECT COUNT(*) FROM Track JOIN Genre g USING (GenreId) WHERE g.Name = 'Jazz'"}
  - {kind: join, ask: "Who recorded the album Big Ones?", sql: "SELECT Name FROM Artist JOIN Album USING (ArtistId) WHERE Title = 'Big Ones'"}
  - {kind: join, ask: "How many customers does Jane Peacock support?", sql: "SELECT COUNT(*) FROM Customer JOIN Employee e ON EmployeeId = SupportRepId WHERE e.LastName = 'Peacock'"}
  - {kind: top-one, ask: "Which artist has the most albums?", sql: "SELECT Name FROM Artist JOIN Album USING (ArtistId) GROUP BY ArtistId ORDER BY COUNT(*) DESC LIMIT 1"}
  - {kind: top-one, ask: "What is the longest track?", sql: "SELECT Name FROM Track ORDER BY Milliseconds DESC LIMIT 1"}
  - {kind: top-one, ask: "Which customer has spent the most money?", sql: "SELECT FirstName, LastName FROM Customer JOIN Invoice USING (CustomerId) GROUP BY CustomerId ORDER BY SUM(Total) DESC LIMIT 1"}
  - {kind: count, ask: "Count the playlists.", sql: "SELECT COUNT(*) FROM Playlist"}
  - {kind: count, ask: "How many people work for the company?", sql: "SELECT COUNT(*) FROM Employee"}
  - {kind: count, ask: "How much revenue have we made overall?", sql: "SELECT SUM(Total) FROM Invoice"}
  - {kind: filter, ask: "How many invoices were billed to Germany?", sql: "SELECT COUNT(*) FROM Invoice WHERE BillingCountry = 'Germany'"}
  - {kind: filter, ask: "How many tracks have no composer?", sql: "SELECT COUNT(*) FROM Track WHERE Composer IS NULL"}
  - {kind: filter, ask: "Which city does the customer Frank Harris live in?", sql: "SELECT City FROM Customer WHERE FirstName = 'Frank' AND LastName = 'Harris'"}
  - {kind: join, ask: "How many songs by Queen do we carry?", sql: "SELECT COUNT(*) FROM Track JOIN Album USING (AlbumId) JOIN Artist a USING (ArtistId) WHERE a.Name = 'Queen'"}
  - {kind: join, ask: "List the titles of the albums by Audioslave.", sql: "SELECT Title FROM Album JOIN Artist USING (ArtistId) WHERE Name = 'Audioslave'"}
  - {kind: join, ask: "How many tracks are on the Grunge playlist?", sql: "SELECT COUNT(*) FROM PlaylistTrack JOIN Playlist USING (PlaylistId) WHERE Name = 'Grunge'"}
  - {kind: top-one, ask: "Which billing country brings in the highest total revenue?", sql: "SELECT BillingCountry FROM Invoice GROUP BY 1 ORDER BY SUM(Total) DESC LIMIT 1"}
  - {kind: top-one, ask: "Who is the youngest employee?", sql: "SELECT FirstName, LastName FROM Employee ORDER BY BirthDate DESC LIMIT 1"}
  - {kind: top-one, ask: "Which media type is used by the fewest tracks?", sql: "SELECT m.Name FROM MediaType m JOIN Track USING (MediaTypeId) GROUP BY MediaTypeId ORDER BY COUNT(*) LIMIT 1"}
held-back:
  - {kind: count, ask: "How many genres do we have?", sql: "SELECT COUNT(*) FROM Genre"}
  - {kind: count, ask: "To how many different cities have we sent a bill?", sql: "SELECT COUNT(DISTINCT BillingCity) FROM Invoice"}
  - {kind: count, ask: "What does a track cost on average?", sql: "SELECT AVG(UnitPrice) FROM Track"}
  - {kind: filter, ask: "How many of our clients live in Brazil?", sql: "SELECT COUNT(*) FROM Customer WHERE Country = 'Brazil'"}
  - {kind: filter, ask: "How many invoices came to more than 15 dollars?", sql: "SELECT COUNT(*) FROM Invoice WHERE Total > 15"}
  - {kind: filter, ask: "In which city does the employee Laura Callahan live?", sql: "SELECT City FROM Employee WHERE LastName = 'Callahan'"}
  - {kind: join, ask: "How many songs are on the album Let There Be Rock?", sql: "SELECT COUNT(*) FROM Track JOIN Album USING (AlbumId) WHERE Title = 'Let There Be Rock'"}
  - {kind: join, ask: "How many albums has Deep Purple made?", sql: "SELECT COUNT(*) FROM Album JOIN Artist USING (ArtistId) WHERE Name = 'Deep Purple'"}
  - {kind: join, ask: "How much has Mark Philips spent with us?", sql: "SELECT SUM(Total) FROM Invoice JOIN Customer USING (CustomerId) WHERE LastName = 'Philips'"}
  - {kind: top-one, ask: "Which country has the most customers?", sql: "SELECT Country FROM Customer GROUP BY 1 ORDER BY COUNT(*) DESC LIMIT 1"}
  - {kind: top-one, ask: "Which employee was hired first?", sql: "SELECT FirstName, LastName FROM Employee ORDER BY HireDate LIMIT 1"}
  - {kind: top-one, ask: "Which album has the most tracks?", sql: "SELECT Title FROM Album JOIN Track USING (AlbumId) GROUP BY AlbumId ORDER BY COUNT(*) DESC LIMIT 1"}
