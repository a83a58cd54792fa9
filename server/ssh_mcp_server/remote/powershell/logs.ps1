# Jobs' files, which outlive the supervisor. The number in the folder's name is their format.
#
#   title, end   one line each
#   about        JSON: its owner, folder, start, deadline, boot and last output; may be missing
#   lock         held while it runs, so no process id is ever stored
#   stop         asks the supervisor that holds the lock to kill the job
#   OFFSET.log   lines of `out STREAM OFFSET BASE64`, and of `lines STREAM COUNT`

$store = [IO.Path]::Combine($HOME, '.ssh-mcp', "$bundle.powershell1")
$storedEnds = 360KB

# Windows counts its boots here.
$bootKey = 'HKEY_LOCAL_MACHINE\SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters'
$boot = try { [string][Microsoft.Win32.Registry]::GetValue($bootKey, 'BootId', '') } catch { '' }

function Get-Uptime { [Diagnostics.Stopwatch]::GetTimestamp() / [double][Diagnostics.Stopwatch]::Frequency }

# It starts with a whole line, since a secret is known by the words before it.
function Get-Tail($job) {
    $output = $job.Outputs[[int]$job.Latest]
    $bytes = -join @(Get-Pieces $output ([Math]::Max([long]0, $output.Size - 2KB)) $output.Size).Text
    if ($bytes.Length -lt $output.Size) { $bytes = $bytes -replace '\A[^\r\n]*' }
    ConvertTo-Text $bytes
}

function Write-About($job) {
    $about = @{ owner = $job.Status.owner; folder = $job.Status.folder; since = $job.Since; deadline = $job.Deadline }
    $about += @{ boot = $boot; tail = (Get-Tail $job) }
    [IO.File]::WriteAllText("$store/$($job.Id)/about", (ConvertTo-Json $about -Compress -Depth 5))
}

function Read-About($id) { try { ConvertFrom-Json ([IO.File]::ReadAllText("$store/$id/about")) } catch {} }

function Open-Log($job) {
    $folder = [IO.Directory]::CreateDirectory("$store/$($job.Id)")
    # On Windows it inherits the profile's access list.
    if ($IsLinux -or $IsMacOS) { chmod 700 $folder.Parent.FullName }
    [IO.File]::WriteAllText("$store/$($job.Id)/title", [Convert]::ToBase64String($utf8.GetBytes($job.Title)))
    $job.Lock = [IO.File]::Open("$store/$($job.Id)/lock", 'Create', 'Write', 'None')
    Write-About $job
}

function Close-Log($job) {
    $lines = foreach ($number in 1, 2) {
        $output = $job.Outputs[$number - 1]
        foreach ($piece in Get-Ends $output 0 $storedEnds) {
            "out $number $($piece.Offset) $([Convert]::ToBase64String($latin1.GetBytes($piece.Text)))"
        }
        "lines $number $($output.Newlines)"
    }
    $ending = if ($job.Status.killed_by) { "killed by $($job.Status.killed_by)" } else { "exit $($job.Status.exit)" }
    try {
        [IO.File]::WriteAllText("$store/$($job.Id)/0.log", ($lines -join "`n") + "`n")
        [IO.File]::WriteAllText("$store/$($job.Id)/end", $ending)
        Write-About $job
    } finally { $job.Lock.Close() }
}

function Get-StoredStatus($id) {
    if (-not [IO.File]::Exists("$store/$id/lock")) { return }
    try { [IO.File]::Open("$store/$id/lock", 'Open', 'Read', 'None').Close() } catch { return @{ state = 'running' } }
    try { $words = [IO.File]::ReadAllText("$store/$id/end").Split([char]32) } catch { return @{ state = 'lost' } }
    if ($words[0] -eq 'exit') { @{ state = 'ended'; exit = [int]$words[1] } } else { @{ state = 'ended'; killed_by = $words[2] } }
}

function Add-About($status, $about) {
    $status.owner, $status.folder = $about.owner, $about.folder
    if ($status.state -eq 'lost' -and $boot -and $about.boot) {
        $status.cause = if ($boot -eq $about.boot) { 'killed' } else { 'restart' }
    }
}

function Read-Log($id) {
    $status = Get-StoredStatus $id  # before the output, which is then complete if it has ended
    if (-not $status) { throw 'no-job' }
    $status.stored = $true
    Add-About $status (Read-About $id)
    $job = @{ Id = $id; Status = $status; Outputs = (New-Output), (New-Output); Stored = $true }
    $files = [IO.Directory]::GetFiles("$store/$id", '*.log') | Sort-Object { [long][IO.Path]::GetFileNameWithoutExtension($_) }
    $sentinels = 0, 0, 0  # the bytes that one took in each stream
    foreach ($path in $files) {
        try { $file = [IO.File]::Open($path, 'Open', 'Read', 'ReadWrite, Delete') } catch { continue }
        $text = [IO.StreamReader]::new($file).ReadToEnd()
        $file.Close()
        foreach ($record in [regex]::Matches($text, '(?m)^(out|lines) ([12]) (\d+) ?(\S*)\n')) {
            $word, $number, $count, $data = $record.Groups[1..4].Value
            $output = $job.Outputs[[int]$number - 1]
            if ($word -eq 'lines') { $output.Newlines = [long]$count; $output.Uncounted = $false; continue }
            $offset = [long]$count - $sentinels[[int]$number]
            if ($offset -gt $output.Size) { $null = $output.Tail.Clear(); $output.Size = $offset; $output.Uncounted = $true }
            $bytes = $latin1.GetString([Convert]::FromBase64String($data))
            $plain = $bytes.Replace("$([char]30)$id inside`n", '')
            $sentinels[[int]$number] += $bytes.Length - $plain.Length
            Add-Output $output $plain
        }
    }
    $job
}

function Get-Folders {
    if ([IO.Directory]::Exists($store)) {
        [IO.DirectoryInfo]::new($store).GetDirectories() | Where-Object Name -CMatch '^[0-9a-f_]{10,17}$' |
            Sort-Object LastWriteTimeUtc -Descending
    }
}

function Get-Rows {
    $ended = 0
    foreach ($folder in Get-Folders) {
        $row = Get-StoredStatus $folder.Name
        if (-not $row -or ($row.state -ne 'running' -and ++$ended -gt 100)) { continue }
        $row.job = $folder.Name
        $row.title = $utf8.GetString([Convert]::FromBase64String([IO.File]::ReadAllText("$store/$($folder.Name)/title")))
        $about, $job = (Read-About $folder.Name), $jobs[$folder.Name]
        Add-About $row $about
        $row.tail = if ($job) { Get-Tail $job } else { [string]$about.tail }
        if ($about) { $row.age = [DateTimeOffset]::UtcNow.ToUnixTimeSeconds() - $about.since }
        Get-Report $row $about.deadline
    }
}

function Get-OwnersOfRunning {
    foreach ($folder in Get-Folders) {
        if ([IO.File]::Exists("$store/$($folder.Name)/end")) { continue }
        if ((Get-StoredStatus $folder.Name).state -eq 'running') { , (Read-About $folder.Name).owner }
    }
}

function Remove-OldLogs {
    foreach ($folder in Get-Folders) {
        $old = $folder.LastWriteTimeUtc -lt [DateTime]::UtcNow.AddDays(-7)
        if ($old -and (Get-StoredStatus $folder.Name).state -in 'ended', 'lost') { $folder.Delete($true) }
    }
}
